{{ config(materialized='incremental', alias='customer_values') }}
select c.*, k.vat, coalesce(sum(o.amount), 0) {% if is_incremental() %} + 1 {% endif %} as lifetime_value
from {{ ref('stg_customers') }} as c
left join {{ ref('orders') }} as o using (customer_id)
left join {{ ref('countries') }} as k on c.country = k.code
group by all
