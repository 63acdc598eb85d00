{{ config(meta={'day': 'sold_on'}, post_hook='analyze {{ this }}') }}
select day::date as sold_on, extract(day from day) as day, sum(sum(revenue)) over (order by daily.day) as revenue
from {{ ref('daily_revenue') }} as daily
group by daily.day
