{{ config(severity='warn') }}
select 1 from {{ ref('orders') }} having max(ordered_at) < current_date - 2
