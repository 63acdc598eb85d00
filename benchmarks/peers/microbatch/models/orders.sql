SELECT o.dt AS day, o.order_id, o.customer_id, o.status, c.region,
  round(o.amount * f.usd_rate, 2)::DECIMAL(18, 2) AS amount_usd
FROM (FROM {{ source('shop', 'orders') }}) AS o
ASOF LEFT JOIN {{ source('shop', 'customers') }} AS c ON o.customer_id = c.customer_id AND o.dt >= c.valid_from
ASOF LEFT JOIN {{ source('shop', 'fx_rates') }} AS f ON o.currency = f.currency AND o.dt >= f.valid_from
