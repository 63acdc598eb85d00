{% macro word(column) %}lower(trim({{ column }})){% endmacro %}
