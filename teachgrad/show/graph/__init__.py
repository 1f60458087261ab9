"""From a graph to a picture: what is drawn, where it goes, and the SVG."""
