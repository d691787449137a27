"""From HELLO to a client who has proved who it is: cookies, rate limits and authentication."""
