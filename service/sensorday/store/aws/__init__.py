"""What the calls to DynamoDB and S3 share."""
