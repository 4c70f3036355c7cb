"""A model and its changes as a few flat arrays, so that little work is done tensor by tensor."""
