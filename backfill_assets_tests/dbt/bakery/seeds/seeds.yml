seeds:
  - name: countries
    config:
      column_types: {dial: varchar(3)}
