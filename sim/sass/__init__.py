"""What sm_90 SASS instructions mean."""
