"""What a rule is, and making and changing one."""
