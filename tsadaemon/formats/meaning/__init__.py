"""What a site's headings, channel names, units and time stamps mean. Every format shares this."""
