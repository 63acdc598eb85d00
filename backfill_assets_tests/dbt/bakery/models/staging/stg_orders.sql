with source as (select * from {{ source('shop', 'orders') }})

select * exclude (cents, status), {{ in_euros('cents') }} as amount, {{ tidy.word('status') }} as status
from source
