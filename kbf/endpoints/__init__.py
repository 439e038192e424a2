"""Model endpoints: transports, wire formats and what their replies mean."""
