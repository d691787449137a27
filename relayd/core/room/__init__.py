"""One room apart from the network: inputs and requests in, records out."""
