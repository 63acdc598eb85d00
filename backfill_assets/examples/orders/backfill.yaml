# yaml-language-server: $schema=backfill.schema.json
name: orders
start: 2025-01-01
end: 2025-03-31  # the sample data stops here; without `end`, days run to yesterday
timezone: UTC

sources:
  orders:
    description: Each event carries its order's whole state. Some come late, twice, or move the order to another day.
    kind: changes
    path: landing/order_events
    key: [order_id]
    day: ordered_at
    authority: [event_time]  # the latest event wins, whenever it was delivered
    columns:
      event_id: text
      order_id: text
      customer_id: text
      status: text
      amount: decimal(18,2)
      currency: text
      ordered_at: timestamp
      event_time: timestamp
  customers:
    description: Each customer's region, from the day they moved there.
    kind: dimension
    path: landing/customers
    key: [customer_id]
    valid_from: valid_from
    columns: {customer_id: text, region: text, valid_from: date}
  fx_rates:
    description: Dollars per unit, on weekdays. A weekend uses Friday's rate.
    kind: dimension
    path: landing/fx_rates
    key: [currency]
    valid_from: valid_from
    columns: {currency: text, valid_from: date, usd_rate: "decimal(18,6)"}
  accounting:
    description: Finance's own export of revenue per day, the source of truth for reconciliation.
    kind: extracts
    path: landing/accounting
    day: booked_on
    columns: {booked_on: date, revenue_usd: "decimal(18,2)"}

models:
  mart.orders:
    description: One row per order, in dollars, with the region and rate of its day.
    key: [order_id]
    not_null: [region, amount_usd]
  mart.daily_revenue:
    description: Orders, revenue and refunds per day and region.
    key: [day, region]
  mart.daily_customers:
    description: Customers who bought in the last 30 days, and those who just stopped counting.
    key: [day]
    lookback: 30

history:
  settle_days: 28  # refunds come for up to three weeks
  guard_terms: true  # a wider tolerance, or a removed check, waits for its owner

metrics:
  revenue:
    model: mart.daily_revenue
    value: sum(revenue_usd)
    grain: day
    by: [region]
    tolerance: 2%
    owner: finance
  refunds:
    model: mart.daily_revenue
    value: sum(refunds_usd)
    grain: month
    tolerance: 500
    owner: finance
  conversion:
    model: mart.daily_revenue
    value: sum(paid_orders) / sum(orders)
    grain: week
    tolerance: 5%
    owner: growth
  active_customers:
    model: mart.daily_customers
    value: avg(active_customers)
    grain: month
    tolerance: 1%
    owner: growth
  churn:
    model: mart.daily_customers
    value: sum(churned_customers) / avg(active_customers)
    grain: month
    tolerance: 5%
    owner: growth

checks:
  matches_accounting:
    description: Revenue is within 1% of what finance has booked.
    kind: reconcile
    table: mart.daily_revenue
    value: sum(revenue_usd)
    against: staging.accounting
    against_value: sum(revenue_usd)
    tolerance: 1%
    severity: warn

consumers:
  revenue_dashboard:
    description: The dashboard that finance closes the month from.
    reads: [mart.daily_revenue]
    owner: finance
  retention_report:
    description: Growth's weekly report on active customers and churn.
    reads: [mart.daily_customers]
    owner: growth
