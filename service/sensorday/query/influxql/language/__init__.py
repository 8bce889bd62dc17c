"""InfluxQL, the query language of InfluxDB 1.x: parsing it, and evaluating it over readings. There is no I/O here.

Times in this package are nanoseconds since 1970, as they are in the language.
"""
