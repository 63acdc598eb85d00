{{ config(error_if='> 1') }}
select * from {{ ref('paid_orders') }} where amount = 0
