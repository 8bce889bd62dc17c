"""What a fleet costs on DynamoDB and S3. docs/cost.md gives the reasoning."""
