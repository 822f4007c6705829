"""Any strategy behind OpenAI's chat API."""
