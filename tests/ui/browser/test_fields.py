def test_describe_page_lists_fields_and_switches_them_off(open_app):
    lines = [f"{110 + index * 13 % 47}/{60 + index * 7 % 25},{20 + index * 11 % 50}" for index in range(60)]
    user = open_app()
    user.upload_table("pressure.csv", "\n".join(["bp,age", *lines]).encode())
    user.expect_text("Split into fields")
    assert list(user.download_card()["columns"]) == ["bp", "bp[1]", "bp[2]", "age"]
    user.click_text("Keep the structure that was found")
    user.expect_no_text("Split into fields")
    assert list(user.download_card()["columns"]) == ["bp", "age"]
