"""Reports, facts and beliefs."""
