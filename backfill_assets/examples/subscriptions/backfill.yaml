# yaml-language-server: $schema=backfill.schema.json
name: subscriptions
start: 2025-01-01
end: 2025-03-15  # the sample data stops here; without `end`, days run to yesterday
timezone: UTC

sources:
  subscriptions:
    description: Changes to subscriptions, captured from the billing database.
    kind: dimension  # each row is in force from its valid_from until the key's next row
    path: landing/subscriptions
    key: [subscription_id]
    valid_from: effective_at
    row_id: [change_id]  # so a corrected effective_at replaces the row, and does not add one
    authority: [lsn]  # of two versions of a change, the later in the database's log wins
    deleted_when: op = 'delete'  # a cancellation ends the row before it
    columns:
      lsn: bigint
      op: text
      change_id: text
      subscription_id: text
      customer_id: text
      plan: text
      billing: text
      seats: integer
      effective_at: timestamp
  customers:
    description: A full list of customers, now and then.
    kind: dimension
    path: landing/customers
    snapshots: true  # each file lists everyone, so only what changed becomes a new row
    key: [customer_id]
    valid_from: listed_on
    columns:
      customer_id: text
      country: text
      email: {type: text, personal: hash}  # hashed at landing; the original file is not kept
      listed_on: {type: date, from_path: date}
  invoices:
    description: Invoices, on the day that they were issued.
    kind: changes
    path: landing/invoices
    key: [invoice_id]
    day: issued_on
    before_start: opening  # invoices from 2024 count on the first day, and keep their issued_on
    columns: {invoice_id: text, customer_id: text, issued_on: date, amount: "decimal(12,2)"}
  invoice_lines:
    description: What each invoice was for. Lines have no date, so the table has no days.
    kind: changes
    path: landing/invoice_lines
    key: [invoice_id, line]
    columns: {invoice_id: text, line: integer, product: text, amount: "decimal(12,2)"}
  payments:
    description: Payments, up to four weeks after their invoice.
    kind: changes
    path: landing/payments
    key: [payment_id]
    day: paid_on
    before_start: opening
    columns: {payment_id: text, invoice_id: text, paid_on: date, amount: "decimal(12,2)"}
  plans:
    description: A mapping file that people edit. It is the whole table, so deleting a line removes that plan.
    kind: extracts
    path: landing/plans.csv
    key: [plan]
    columns: {plan: text, tier: text, monthly: "decimal(8,2)", annual: "decimal(8,2)"}

# A model sees only the days being built, unless it declares more. Take a window out and run
# `backfill run --scratch`: the model is refused, with the setting that it lacks.
models:
  shared.active:
    build: view  # not stored: its SQL becomes part of each model that reads it
  mart.prices:
    description: The price of a seat per month, by plan and billing.
    build: unpartitioned
    key: [plan, billing]
  mart.mrr:
    description: Monthly recurring revenue at the end of each day, by tier.
    key: [day, tier]  # a key is never null, so this also stops a plan that the mapping lacks
  mart.invoices:
    description: Each invoice, with what was paid within 30 days.
    inputs:
      staging.payments: {ahead: 30}  # a payment today rebuilds the invoices of the last 30 days
    key: [invoice_id]
  mart.collections:
    description: How much of each day's invoices has been paid, and how soon.
    columns: {day: date, invoices: integer, unpaid: "decimal(14,2)", median_days_to_pay: double}
    key: [day]
  mart.revenue:
    description: Invoiced per day and product.
    key: [day, product]
  mart.month_to_date:
    description: Invoiced so far in the month.
    lookback: month
    key: [day]
  mart.cumulative:
    description: Invoiced since the company began.
    lookback: all
    key: [day]
  mart.cohorts:
    description: Invoiced per day, by the month of each customer's first invoice.
    build: whole  # right for any SQL, and the slowest: it reads all of history every time
    key: [day, cohort]
  mart.board:
    description: One row per month, on its first day. The open month has its figures so far.
    inputs: {mart.mrr: month, mart.revenue: month}
    key: [day]
  mart.customers:
    description: Each customer as they are now.
    build: unpartitioned
    key: [customer_id]

history:
  guard_terms: true  # a wider tolerance, or a removed check, waits for its owner

metrics:
  mrr:
    model: mart.mrr
    value: sum(mrr)
    tolerance: 2%
    owner: finance
  invoiced:
    model: mart.board
    value: sum(invoiced)
    grain: month
    tolerance: 1%
    owner: finance
