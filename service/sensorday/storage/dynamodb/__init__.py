"""The table on DynamoDB, and the readings store that keeps one item a reading."""
