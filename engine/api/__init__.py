"""The public functions, a module for each verb. They print nothing; warnings go through `warnings`."""
