"""Source, detector, tracker and sinks, as one stream of timed frames. Only a detector brings in torch."""
