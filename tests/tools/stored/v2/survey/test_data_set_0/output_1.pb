
output.rows.1JÖ÷B¿|	¿JÂJ¾ÂJ>