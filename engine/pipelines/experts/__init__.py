"""The `experts` kind of pipeline: splits a batch into chunks, so that dispatch, compute and combine overlap."""
