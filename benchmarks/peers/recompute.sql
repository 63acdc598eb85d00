CREATE SCHEMA raw; CREATE SCHEMA staging; CREATE SCHEMA mart;

CREATE TABLE raw.order_events AS
FROM read_csv('$landing/order_events/*/*.csv', header = true, auto_detect = false, hive_partitioning = true,
              hive_types = {dt: 'DATE'},
              columns = {event_id: 'TEXT', order_id: 'TEXT', customer_id: 'TEXT', status: 'TEXT', amount: 'DECIMAL(18,2)',
                         currency: 'TEXT', ordered_at: 'TIMESTAMP', event_time: 'TIMESTAMP'});
CREATE TABLE raw.customers AS FROM read_csv('$landing/customers/customers.csv');
CREATE TABLE raw.fx_rates AS FROM read_csv('$landing/fx_rates/fx_rates.csv', types = {usd_rate: 'DECIMAL(18,8)'});

CREATE TABLE staging.orders AS
SELECT order_id, customer_id, status, amount, currency, ordered_at, event_time, ordered_at::DATE AS day
FROM raw.order_events
QUALIFY row_number() OVER (PARTITION BY order_id ORDER BY event_time DESC, event_id DESC) = 1;

CREATE TABLE mart.orders AS
SELECT o.order_id, o.customer_id, o.status, o.day, c.region,
       round(o.amount * f.usd_rate * $fx_factor, 2)::DECIMAL(18, 2) AS amount_usd
FROM staging.orders o
ASOF LEFT JOIN raw.customers c ON o.customer_id = c.customer_id AND o.day >= c.valid_from
ASOF LEFT JOIN raw.fx_rates f ON o.currency = f.currency AND o.day >= f.valid_from;

CREATE TABLE mart.daily_revenue AS
SELECT day, region, count(*) AS orders, count(*) FILTER (status IN ('paid', 'refunded')) AS paid_orders,
       coalesce(sum(amount_usd) FILTER (status = 'paid'), 0) AS revenue_usd,
       coalesce(sum(amount_usd) FILTER (status = 'refunded'), 0) AS refunds_usd
FROM mart.orders GROUP BY day, region;

CREATE TABLE mart.daily_customers AS
WITH spans AS (
    SELECT day, least(day + 30, lead(day) OVER (PARTITION BY customer_id ORDER BY day)) AS until_day
    FROM mart.orders WHERE status IN ('paid', 'refunded')
), grouped AS (SELECT day, until_day, count(*) AS n FROM spans GROUP BY day, until_day)
SELECT d.day, coalesce(sum(g.n), 0)::BIGINT AS active_customers
FROM (SELECT DISTINCT day FROM mart.orders) d LEFT JOIN grouped g ON d.day >= g.day AND d.day < g.until_day
GROUP BY d.day;

SELECT error('order_id is not unique') FROM staging.orders HAVING count(*) = 0 OR count(*) <> count(DISTINCT order_id);
SELECT error('an order has no region') FROM mart.orders HAVING count(*) = 0 OR count(*) <> count(region);
