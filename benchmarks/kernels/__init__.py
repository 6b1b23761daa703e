"""The operators on data that is already on the device, beside a plain copy and beside other libraries."""
