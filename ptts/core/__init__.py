"""Values and protocols. It imports no other package of ours."""
