"""Small records, written once over the `Table` port for both stores."""
