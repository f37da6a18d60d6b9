"""Teaching the judge from simulated scans."""
