name: orders
start: 2025-01-01

dbt:
  manifest: target/manifest.json
  sources: {shop.orders: staging.orders, shop.customers: staging.customers, shop.fx_rates: staging.fx_rates}

sources:
  orders:
    kind: changes
    path: landing/order_events
    key: [order_id]
    day: dt
    columns:
      dt: {type: date, from_path: date}
      event_id: text
      order_id: text
      customer_id: text
      status: text
      amount: decimal(18,2)
      currency: text
      ordered_at: timestamp
      event_time: timestamp
  customers:
    kind: changes
    path: landing/customers
    key: [customer_id, valid_from]
    columns: {customer_id: text, region: text, valid_from: date}
  fx_rates:
    kind: changes
    path: landing/fx_rates
    key: [currency, valid_from]
    columns: {currency: text, valid_from: date, usd_rate: "decimal(18,6)"}

history:
  settle_days: 28

metrics:
  revenue: {model: mart.daily_revenue, value: sum(revenue_usd), grain: day, by: [region], tolerance: 2%, owner: finance}
