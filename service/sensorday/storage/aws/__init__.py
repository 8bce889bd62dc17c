"""What DynamoDB and S3 share: clients, retries and set-up."""
