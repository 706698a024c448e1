"""What a track is, how one is found, and a package for each of ours."""
