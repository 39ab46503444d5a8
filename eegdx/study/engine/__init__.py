"""What runs a study's steps: in this process, in workers or on a cluster."""
