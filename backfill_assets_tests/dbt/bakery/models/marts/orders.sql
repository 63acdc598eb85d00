{{ config(materialized='incremental', unique_key='order_id', event_time='ordered_at') }}
select paid.*, stg_customers.country, '{{ ref("stg_customers") }}' as looked_up_in
from {{ ref('paid_orders') }} as paid
left join {{ ref('stg_customers') }} on paid.customer_id = stg_customers.customer_id
{% if is_incremental() %}
where ordered_at > (select max(ordered_at) from {{ this }})
{% endif %}
