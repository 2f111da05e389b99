"""The strategies for the streams of one device."""
