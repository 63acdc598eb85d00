select count(*) as orders from {{ ref('stamped') }}
