"""Files as cells of text, and text as times and numbers. Tables and price files both read through here."""
