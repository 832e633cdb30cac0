constexpr int widths = 6;
