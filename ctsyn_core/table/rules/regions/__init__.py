"""Discovery of regions that contain no row although the marginal distributions allow them."""
