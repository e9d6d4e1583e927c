  bt_pkg::host_t host;
  logic          unused_last;
  bt_upload u_upload (
    .clk_i(clk), .rst_i(rst), .valid_i(cfg_valid), .byte_i(cfg_byte), .last_o(unused_last), .host_o(host)
  );

