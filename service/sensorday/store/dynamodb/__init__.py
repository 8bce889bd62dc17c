"""The table and the readings on DynamoDB."""
