"""Character labels for VWP, from the actor ids that MovieNet publishes for its frames."""
