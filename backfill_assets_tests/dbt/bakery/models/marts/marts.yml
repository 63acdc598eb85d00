groups:
  - name: books
    owner: {email: books@example.com}

models:
  - name: orders
    description: One row for each paid order.
    config: {group: books}
    columns:
      - name: order_id
        data_tests: [unique, not_null]
      - name: amount
        description: In euros, with VAT.
      - name: customer_id
        data_tests:
          - relationships:
              arguments: {to: ref('stg_customers'), field: customer_id}
  - name: stg_orders
    columns:
      - name: status
        data_tests:
          - accepted_values:
              arguments: {values: [paid, returned]}
              config: {severity: warn}
  - name: spine
    time_spine: {standard_granularity_column: date_day}
    columns:
      - {name: date_day, granularity: day}

unit_tests:
  - name: revenue_is_summed_by_day
    model: daily_revenue
    overrides:
      macros: {is_incremental: false}
    given:
      - input: ref('orders')
        rows:
          - {ordered_at: "2025-01-01 08:00:00", country: DE, amount: 1.5}
          - {ordered_at: "2025-01-01 20:00:00", country: DE, amount: 2}
    expect:
      rows:
        - {day: "2025-01-01", revenue: 3.5}
  - name: an_unknown_customer_has_no_country
    model: orders
    overrides:
      macros: {is_incremental: false}
    given:
      - input: ref('paid_orders')
        format: sql
        rows: select 1 as order_id, 9 as customer_id
      - input: ref('stg_customers')
        format: csv
        rows: |
          customer_id,country
          1,DE
    expect:
      rows:
        - {order_id: 1, country: null}
  - name: cents_become_euros
    model: stg_orders
    given:
      - input: source('shop', 'orders')
        format: sql
        rows: select 1 as order_id, 250 as cents, 'Paid' as status
    expect:
      rows:
        - {amount: 2.5, status: paid}
  - name: only_newer_orders_are_added
    model: orders
    overrides:
      macros: {is_incremental: true}
    given:
      - input: ref('paid_orders')
        format: sql
        rows: select 1 as order_id, 1 as customer_id, timestamp '2025-01-01' as ordered_at
      - input: ref('stg_customers')
        rows: []
      - input: this
        rows:
          - {ordered_at: "2025-01-02"}
    expect:
      rows: []

semantic_models:
  - name: orders
    model: ref('orders')
    defaults: {agg_time_dimension: ordered_at}
    entities:
      - {name: purchase, type: primary, expr: order_id}
    dimensions:
      - {name: ordered_at, type: time, type_params: {time_granularity: day}}
      - {name: country, type: categorical}
    measures:
      - {name: amount, agg: sum}
      - {name: buyers, agg: count_distinct, expr: customer_id}

metrics:
  - {name: revenue, label: Revenue, description: Paid orders., type: simple, type_params: {measure: amount}}
  - name: german_buyers
    label: German buyers
    type: simple
    type_params: {measure: buyers}
    filter: "{{ Dimension('purchase__country') }} = 'DE'"
  - {name: per_buyer, label: Per buyer, type: ratio, type_params: {numerator: revenue, denominator: german_buyers}}
