"""An audit's figures put into words. Nothing here measures anything."""
