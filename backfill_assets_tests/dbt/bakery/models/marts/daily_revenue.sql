{{ config(materialized='incremental', incremental_strategy='microbatch', event_time='day', batch_size='year', begin='2025-01-01') }}
select date_trunc('day', ordered_at) as day, country, count(*) as orders, sum(amount) as revenue
from {{ ref('orders') }}
group by 1, 2
