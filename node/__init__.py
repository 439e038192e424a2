"""The program: command line, store, publishing, scheduler, follower and web."""
