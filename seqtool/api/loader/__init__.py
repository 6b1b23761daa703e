"""`Loader`: shuffled, resumable batches for a training job."""
