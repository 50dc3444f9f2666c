"""HTTP/1.1 on asyncio and httptools, which import in a quarter of aiohttp's time and leave every byte as it is."""
