sources:
  - name: shop
    schema: raw
    tables:
      - name: orders
        config:
          meta: {external_location: "read_csv('landing/orders/*.csv')"}
        columns:
          - name: order_id
            data_tests: [not_null]
      - name: customers
        config:
          meta: {external_location: landing/customers/customers.csv}
