"""An estimate of the AWS bill."""
