"""Objects in S3 and in stores that speak its protocol. Only an s3:// address imports this."""
