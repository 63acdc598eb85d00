SELECT day, region, count(*) AS orders,
  count(*) FILTER (WHERE status IN ('paid', 'refunded')) AS paid_orders,
  coalesce(sum(amount_usd) FILTER (WHERE status = 'paid'), 0)::DECIMAL(18,2) AS revenue_usd,
  coalesce(sum(amount_usd) FILTER (WHERE status = 'refunded'), 0)::DECIMAL(18,2) AS refunds_usd
FROM {{ ref('orders') }}
GROUP BY day, region
